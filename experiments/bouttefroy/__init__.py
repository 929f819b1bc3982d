"""Bouttefroy, Bouzerdoum, Phung and Beghdadi (2010), Figures 1 to 4 and equation 9."""
