"""Writing a version in the layout that a trainer reads. Start with draft.py."""
