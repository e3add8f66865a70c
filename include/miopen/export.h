#ifndef MIOPEN_GUARD_EXPORT_H_
#define MIOPEN_GUARD_EXPORT_H_

#ifndef MIOPEN_EXPORT
#define MIOPEN_EXPORT __attribute__((visibility("default")))
#endif

#endif
