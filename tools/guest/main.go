//go:build linux

// Guest runs the project's tests, or a shell command, in Debian's kernels under
// QEMU. See docs/testing.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const usage = `usage: go run ./tools/guest [flags] [packages]   run tests in the guests
       go run ./tools/guest fetch                download the kernels
       go run ./tools/guest peer                 run perf's shell tests on sideband and on Debian's perf
       go run ./tools/guest brief LOG            save go test -v's output, from standard input, and print its closing lines
       go run ./tools/guest skips LOG...         fail if a test was skipped in all of the logs
`

type options struct {
	packages  []string
	run, tags string
	shell     string
	add, env  []string
	files     map[string]string // of the host, by their paths in the guest
	quiet     bool              // the shell command's output goes only to the log
	logs      string
	count     int
	verbose   bool
	timeout   time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var o options
	names := pflag.StringSliceP("kernel", "k", nil, "guests to boot (default all): "+guestNames())
	pflag.StringVar(&o.run, "run", "", "run only the tests that match, as go test -run does")
	pflag.StringVar(&o.tags, "tags", "", "build tags")
	pflag.StringVar(&o.shell, "sh", "", "run this shell command instead of tests")
	pflag.StringSliceVar(&o.add, "add", nil, "put a program, with its libraries, on the guest's PATH: FILE or NAME=FILE")
	pflag.StringArrayVar(&o.env, "env", nil, "set NAME=VALUE in the guest")
	pflag.StringVar(&o.logs, "logs", filepath.Join("build", "logs"), "folder for each guest's output and kernel log")
	pflag.IntVar(&o.count, "count", 1, "run each test this many times")
	pflag.BoolVarP(&o.verbose, "verbose", "v", false, "print all of the tests' output")
	pflag.DurationVar(&o.timeout, "timeout", 20*time.Minute, "limit for each guest")
	pflag.Usage = func() { fmt.Fprint(os.Stderr, usage, pflag.CommandLine.FlagUsages()) }
	pflag.Parse()

	guests, err := chooseGuests(*names)
	if err != nil {
		return err
	}
	switch args := pflag.Args(); {
	case pflag.Arg(0) == "brief" && len(args) == 2:
		return brief(os.Stdout, os.Stdin, args[1])
	case pflag.Arg(0) == "skips":
		return checkSkips(os.Stdout, args[1:])
	case pflag.Arg(0) == "peer":
		return testPeer(ctx, o)
	case pflag.Arg(0) == "fetch":
		return eachGuest(guests, func(g guest) error {
			_, err := fetch(ctx, g)
			return err
		})
	default:
		o.packages = args
	}
	if err := os.MkdirAll(o.logs, 0o755); err != nil {
		return err
	}
	b, err := newBuilder(ctx, o, guests)
	if err != nil {
		return err
	}
	defer b.close()
	return eachGuest(guests, func(g guest) error { return g.test(ctx, b, o) })
}

// eachGuest works on two guests at a time, in their order.
func eachGuest(guests []guest, work func(guest) error) error {
	errs := make([]error, len(guests))
	slots := make(chan struct{}, 2)
	var wg sync.WaitGroup
	for i, g := range guests {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			switch err := work(g); {
			case g.optional && errors.Is(err, errUnavailable):
				fmt.Printf("%s: left out: %v\n", g.name, err)
			case err != nil:
				errs[i] = fmt.Errorf("%s: %w", g.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
