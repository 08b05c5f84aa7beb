# The C and C++ libraries that an engine gets for itself on a Linux that is too old for it: glibc 2.39 and GCC 16's.
# Each package is a file of conda-forge, pinned by its hash. `take` names the libraries wanted from its `folder`.
channel: conda-forge
glibc: "2.39"
system_loader: /lib64/ld-linux-x86-64.so.2
packages:
  - file: noarch/sysroot_linux-64-2.39-he3f20f0_6.conda
    bytes: 42048039
    sha256: bcbe694a9660abbe76ba25fa1fca3127b8752fc29b733de72a904c21d144ace1
    folder: x86_64-conda-linux-gnu/sysroot/lib64
    # All of glibc's parts that the driver's libraries may ask for, as one of the system's would not match.
    take: [ld-linux-x86-64.so.2, libc.so.6, libm.so.6, libdl.so.2, libpthread.so.0, librt.so.1, libresolv.so.2, libutil.so.1]
  - file: linux-64/libstdcxx-16.2.0-h934c35e_7.conda
    bytes: 6615436
    sha256: fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745
    folder: lib
    take: [libstdc++.so.6]
  - file: linux-64/libgcc-16.2.0-ha9f2e26_7.conda
    bytes: 1058444
    sha256: e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea
    folder: lib
    take: [libgcc_s.so.1]
