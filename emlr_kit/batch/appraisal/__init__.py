"""How far a finished fit can be trusted: its gains' errors, and its error beside a line's."""
