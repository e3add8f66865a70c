#ifndef MIOPEN_GUARD_VERSION_H_
#define MIOPEN_GUARD_VERSION_H_

/* The release of MIOpen whose interface this library offers. */
#define MIOPEN_VERSION_MAJOR 3
#define MIOPEN_VERSION_MINOR 5
#define MIOPEN_VERSION_PATCH 1
#define MIOPEN_VERSION_TWEAK 0

#endif
