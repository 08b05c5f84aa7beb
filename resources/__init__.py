"""Facts about the outside world, as data: lanes, profiles, flag spellings, failure signatures."""
