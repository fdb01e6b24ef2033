"""ResNet and the FPN, with GSCEM and GLFFM."""
