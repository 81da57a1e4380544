//! The SCL prelude and library modules of spp.
