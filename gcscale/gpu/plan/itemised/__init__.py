"""Plans that have an item for each image, such as crops and mixed sizes."""
