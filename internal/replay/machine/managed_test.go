package machine

import (
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestOnlyDotNetDescribesItsAssemblies(t *testing.T) {
	m := New()
	kind := func(pid int32, addr uint64, path string) Kind {
		r := &record.Mmap{Mode: record.ModeUser, Addr: addr, Len: 0x1000, Path: path}
		r.PID, r.TID = pid, pid
		m.Apply(r)
		o, _ := m.Thread(pid, pid).Space.Find(addr)
		return o.Kind
	}
	if kind(1, 0x1000, "/dotnet/libcoreclr.so") != File || kind(1, 0x2000, "/dotnet/System.Linq.dll") != Anonymous {
		t.Error(".NET's assembly is not generated code, or its runtime is")
	}
	if kind(2, 0x2000, "/wine/ntdll.dll") != File {
		t.Error("another process's DLL is not a file")
	}
}
