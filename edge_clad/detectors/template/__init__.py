"""The `paper` preset: Pix2Pix inpainting that starts from a template of each product. It builds on `pixels`."""
