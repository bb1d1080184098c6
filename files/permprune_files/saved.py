from permprune_files.models import read_response as read_response  # FORWARD
