//! The C API as a static archive, with all that it needs. `capi/build` links the shared library from it.

use moontide_capi as _;
