"""What `self.ctx` does: one module per proxy."""
