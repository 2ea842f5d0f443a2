"""Slang and HLSL, compiled by Slang for every backend."""
