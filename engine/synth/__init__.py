"""Generated treads, test impressions and scene prints, all at 20 px/cm."""
