"""A session as a tree: its layout, its folds, and its drawing as text and Mermaid."""
