"""Level-set segmentation with a kernel PCA shape prior (Wan and Gu), in 2D and 3D."""
