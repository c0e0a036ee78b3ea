package doctor

import (
	"errors"
	"strings"
	"testing"
)

func TestJava(t *testing.T) {
	for _, c := range []struct {
		machine        error
		release, scope string
		root           bool
		status         Status
		why            string
	}{
		{status: Works},
		{release: "IMPLEMENTOR=\"x\"\r\nJAVA_VERSION=\"21.0.2\"\r\n", scope: "2", root: true, status: Works},
		{release: `JAVA_VERSION="1.8.0_392"`, status: Limited, why: "HotSpot 8,"},
		{release: "JAVA_VERSION=\"21\"\nJVM_VARIANT=\"Openj9\"", status: Limited, why: "not HotSpot"},
		{scope: "1", status: Limited, why: "that sideband starts"},
		{scope: "2", status: Unavailable, why: "ptrace_scope is 2"},
		{machine: errors.New("only on amd64"), root: true, status: Unavailable, why: "amd64"},
	} {
		f := javaFinding(c.machine, c.release, c.scope, c.root)
		if f.Status != c.status || !strings.Contains(f.Why, c.why) || (f.Fix == "") != (c.status == Works) {
			t.Errorf("%+v gives %+v", c, f)
		}
	}
}
