"""Graph signal processing: Laplacians, the Fourier transform and filters.

Signals are (nodes,), (nodes, channels) or (batch..., nodes, channels), as tensors or as NumPy arrays.
"""

from vicinal.spectral.filtering import apply_filter, energy_spectrum, hop_filter, polynomial_filter
from vicinal.spectral.fourier import FourierBasis, fourier_basis
from vicinal.spectral.laplacians import laplacian, smoothness, spectrum_bound
from vicinal.spectral.responses import band_pass, heat, high_pass, low_pass, tikhonov, wavelet

__all__ = [
    "FourierBasis",
    "apply_filter",
    "band_pass",
    "energy_spectrum",
    "fourier_basis",
    "heat",
    "high_pass",
    "hop_filter",
    "laplacian",
    "low_pass",
    "polynomial_filter",
    "smoothness",
    "spectrum_bound",
    "tikhonov",
    "wavelet",
]
