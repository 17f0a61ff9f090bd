"""The prototypes of Valizadegan and Tan (2007), which divide the input space into regions."""
