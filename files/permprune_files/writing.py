from permprune_files.sources import write_whole as write_whole  # FORWARD
