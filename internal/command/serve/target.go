package serve

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/perf"
)

// forbiddenError reports a target that lies outside what the server's flags allow.
type forbiddenError string

func (e forbiddenError) Error() string { return string(e) }

func (f profileFlags) forbid() error {
	if f.pid != 0 {
		return forbiddenError(fmt.Sprintf("this server profiles only process %d, which is --profile-pid", f.pid))
	}
	return forbiddenError(fmt.Sprintf("this server profiles only cgroups within %s, which is --profile-cgroup",
		f.cgroup))
}

func setPID(f profileFlags, value string, request *profileRequest) error {
	pid, err := strconv.ParseInt(value, 10, 32)
	switch {
	case err != nil || pid < 1:
		return errors.New("pid takes the number of a process")
	case f.cgroup != "", f.pid != 0 && f.pid != int(pid): // A process, or its child, may leave the cgroup.
		return f.forbid()
	}
	request.pid = int(pid)
	_, err = perf.ProcessThreads(request.pid)
	return err
}

func setDescendants(f profileFlags, value string, request *profileRequest) (err error) {
	if request.descendants, err = strconv.ParseBool(value); err != nil {
		return errors.New("descendants takes 1 or 0")
	}
	if request.descendants && f.pid != 0 && !f.descendants {
		return f.forbid()
	}
	if !request.descendants && f.descendants {
		return errors.New("this server always includes descendants, as --profile-descendants says")
	}
	return nil
}

func setCgroup(f profileFlags, value string, request *profileRequest) error {
	if value == "" {
		return errors.New("cgroup names no cgroup")
	}
	if f.pid != 0 {
		return f.forbid()
	}
	hierarchy, err := target.SystemCgroups()
	if err != nil {
		return err
	}
	// This comes before the search, so that the answer does not tell which other cgroups exist.
	within, err := filepath.Rel(hierarchy.Folder(f.cgroup), hierarchy.Folder(value))
	if err != nil || !filepath.IsLocal(within) {
		return f.forbid()
	}
	cgroup, err := hierarchy.Find(value)
	request.cgroup = cgroup.Path
	return err
}

func (r *profileRequest) checkTarget(f profileFlags) error {
	switch {
	case r.pid != 0 && r.cgroup != "":
		return errors.New("pid and cgroup exclude each other")
	case r.descendants && r.pid == 0 && f.pid == 0:
		return errors.New("descendants needs a pid")
	}
	return nil
}

// apply turns the server's job into that of the request.
func (r *profileRequest) apply(job *capture.Job) {
	if r.pid != 0 {
		job.Target.PIDs = []string{strconv.Itoa(r.pid)}
	}
	job.Target.Descendants = job.Target.Descendants || r.descendants
	if r.cgroup != "" {
		job.Cgroups = []string{r.cgroup}
	}
	if r.kind.adjust != nil {
		r.kind.adjust(job)
	}
}
