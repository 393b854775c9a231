"""The measurements of a model: distance, robust accuracy, noise, flatness and quantization."""
