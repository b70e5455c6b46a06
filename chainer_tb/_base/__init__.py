"""What every other folder uses: warnings, files, names, numbers and arrays."""
