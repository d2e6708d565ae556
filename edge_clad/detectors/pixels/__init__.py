"""The paper's two Pix2Pix networks: Inpaint in pixels, and SCALE's super-resolution."""
