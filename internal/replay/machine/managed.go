package machine

import (
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// IsDotNet reports whether a mapping shows that its process runs .NET.
func IsDotNet(path string) bool {
	return strings.HasSuffix(path, "/libcoreclr.so") || strings.HasPrefix(path, "/memfd:doublemapper")
}

// isAssembly reports whether a mapping holds code that .NET compiled ahead of time. Its file
// has no symbols, and the runtime describes its methods along with those of its JIT.
func (t *Thread) isAssembly(r *record.Mmap) bool {
	t.managed = t.managed || IsDotNet(r.Path)
	return t.managed && !r.Data && strings.HasSuffix(r.Path, ".dll")
}
