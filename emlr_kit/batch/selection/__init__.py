"""What is chosen on held-out rows: size, shrinkage, terms and intervals."""
