package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
)

const (
	servedCgroups  = 200
	replacedEach   = 10 // cgroups, between two scrapes
	scrapeInterval = 15 * time.Second
	scrapeRounds   = 2
)

// serve measures what watching cgroups costs the server. It needs root.
func (b *bench) serve() (err error) {
	root, err := perf.CgroupPath("/")
	if err != nil {
		return err
	}
	parent, err := os.MkdirTemp(root, "sideband-bench")
	if err != nil {
		return err
	}
	cgroup := func(i int) string { return filepath.Join(parent, strconv.Itoa(i)) }
	oldest, next := 0, 0
	defer func() {
		for ; oldest < next; oldest++ {
			err = errors.Join(err, os.Remove(cgroup(oldest)))
		}
		err = errors.Join(err, os.Remove(parent))
	}()
	for ; next < servedCgroups; next++ {
		if err := os.Mkdir(cgroup(next), 0o755); err != nil {
			return err
		}
	}
	server, address, err := b.startServer(filepath.Base(parent) + "/.+")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait()) }()
	first, err := scrape(address, server.Process.Pid)
	last := first
	for round := 0; round < scrapeRounds && err == nil; round++ {
		for range replacedEach {
			if err := errors.Join(os.Remove(cgroup(oldest)), os.Mkdir(cgroup(next), 0o755)); err != nil {
				return err
			}
			oldest, next = oldest+1, next+1
		}
		time.Sleep(scrapeInterval)
		last, err = scrape(address, server.Process.Pid)
	}
	if err != nil {
		return err
	}
	share := 100 * (last.cpu - first.cpu).Seconds() / last.at.Sub(first.at).Seconds()
	fmt.Printf("\nServe: %d cgroups, scraped every %v, %d replaced each time\n", servedCgroups, scrapeInterval, replacedEach)
	fmt.Printf("  %-40s %8.2f %%   %s\n", "CPU, of one core", share, b.verdict("under 1%", share < 1))
	fmt.Printf("  %-40s %8.1f MB  %s\n", "peak memory", last.peak/1e6, b.verdict("under 50 MB", last.peak < 50e6))
	fmt.Printf("  %-40s %4d to %d  %s\n", "descriptors", first.descriptors, last.descriptors, b.verdict("flat", last.descriptors <= first.descriptors))
	return nil
}

// startServer gives the server a BPF file system of its own, and prints its notices.
func (b *bench) startServer(pattern string) (server *exec.Cmd, address string, err error) {
	server = b.command("unshare", "-m", "sh", "-ec", `mount -t bpf bpf /sys/fs/bpf; exec "$@"`, "sh",
		b.sideband, "serve", "--web.listen-address", "127.0.0.1:0", "--for-each-cgroup", pattern)
	log, err := server.StderrPipe()
	if err != nil {
		return nil, "", err
	}
	if err := server.Start(); err != nil {
		return nil, "", err
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), "serving /metrics on "); found {
			return server, address, nil
		}
		fmt.Println(lines.Text())
	}
	return nil, "", errors.Join(errors.New("sideband serve did not start"), server.Wait())
}

// A footprint is what a server has used, just after a scrape.
type footprint struct {
	at          time.Time
	cpu         time.Duration
	peak        float64 // resident bytes
	descriptors int     // less those of BPF programs, which come and go with others' work
}

func scrape(address string, pid int) (f footprint, err error) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return f, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || !strings.Contains(string(page), fmt.Sprintf("\nsideband_cgroups %d\n", servedCgroups)) {
		return f, errors.Join(fmt.Errorf("the scrape does not have %d cgroups", servedCgroups), err)
	}
	var cpu unix.Timespec
	const schedulerClock = 2 // as clock_getcpuclockid makes it
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu); err != nil {
		return f, err
	}
	f.at, f.cpu = time.Now(), time.Duration(cpu.Nano())
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is sound
	for _, link := range links {
		if kind, _ := os.Readlink(link); kind != "anon_inode:bpf-prog" {
			f.descriptors++
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return f, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &f.peak)
	f.peak *= 1024
	return f, err
}
