"""A pulse sheet as a table, a value change dump, a picture and a page that zooms."""
