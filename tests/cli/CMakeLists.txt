larder_pytests()
