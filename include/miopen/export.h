#ifndef MIOPEN_GUARD_EXPORT_H_
#define MIOPEN_GUARD_EXPORT_H_

#ifndef MIOPEN_EXPORT
#define MIOPEN_EXPORT __attribute__((visibility("default")))
#endif

#ifndef MIOPEN_NO_EXPORT
#define MIOPEN_NO_EXPORT __attribute__((visibility("hidden")))
#endif

#ifndef MIOPEN_DEPRECATED
#define MIOPEN_DEPRECATED __attribute__((deprecated))
#endif

#define MIOPEN_DEPRECATED_EXPORT MIOPEN_EXPORT MIOPEN_DEPRECATED
#define MIOPEN_DEPRECATED_NO_EXPORT MIOPEN_NO_EXPORT MIOPEN_DEPRECATED

#endif
