//go:build linux && cgo && !race

//go:debug netdns=go

package main

// Wherever Go finds a C compiler, its packages net and os/user link to the C library, and only cgo can ask
// for that link to be static. A static glibc would still load shared libraries to look up hosts and users.
// So those functions are left out. Nothing calls them: hosts go to Go's own resolver, and only archive/tar links os/user.

/*
#cgo LDFLAGS: -static -Wl,--wrap=getaddrinfo -Wl,--wrap=freeaddrinfo -Wl,--wrap=getgrouplist
#cgo LDFLAGS: -Wl,--wrap=getpwnam_r -Wl,--wrap=getpwuid_r -Wl,--wrap=getgrnam_r -Wl,--wrap=getgrgid_r
#include <errno.h>
#include <netdb.h>

int __wrap_getaddrinfo(void) { return EAI_FAIL; }
void __wrap_freeaddrinfo(void) {}
int __wrap_getgrouplist(void) { return -1; }
int __wrap_getpwnam_r(void) { return ENOSYS; }
int __wrap_getpwuid_r(void) { return ENOSYS; }
int __wrap_getgrnam_r(void) { return ENOSYS; }
int __wrap_getgrgid_r(void) { return ENOSYS; }
*/
import "C"
