"""Many tables at once, for crops and mixed sizes: building, keeping and finding them."""
