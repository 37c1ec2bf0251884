"""One adapter for each kind of distribution that users bring. A new kind is one new file here.

Each file defines `shape_of(given)`, the shape of one draw or None if `given` is not of its kind,
and `adapt(given, shape)`, which returns a `Claimed`.
"""
