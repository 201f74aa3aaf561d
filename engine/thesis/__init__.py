"""The models of Kortylewski's thesis (Basel, 2017). Section numbers refer to it; docs/models.md lists our choices."""
