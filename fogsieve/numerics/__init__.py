"""Array arithmetic that node and server must do alike."""
