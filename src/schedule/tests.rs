//! Which schedule a program gets. None of it needs a device.
