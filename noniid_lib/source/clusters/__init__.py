"""skew_by with clusters: from columns to vectors, and from those to classes."""
