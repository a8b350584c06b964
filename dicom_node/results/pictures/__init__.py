"""The summary page and the key images, drawn with Pillow."""
