"""Plans that are made from other plans: for turns, patches, other axes and gradients."""
