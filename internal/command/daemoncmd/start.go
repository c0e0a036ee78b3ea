package daemoncmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture/daemon"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

func (o *options) start(cmd *cobra.Command) error {
	if _, err := daemon.LoadConfig(o.config); err != nil {
		return err
	}
	err := daemon.Prepare(o.base)
	if busy, ok := errors.AsType[*daemon.BusyError](err); ok { // Scripts look for perf's words.
		_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "failed:", safe.Text(busy.Error()))
		return cli.Status(1)
	}
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if !o.foreground {
		return o.startInBackground(cmd, program)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	interrupts := workload.Interrupts()
	go func() {
		<-interrupts
		stop()
	}()
	log := func(text string) { _, _ = fmt.Fprintln(cmd.OutOrStdout(), safe.Lines(text)) }
	server := daemon.Server{Config: o.config, Base: o.base, Program: program, Log: log}
	return server.Run(ctx)
}

// startInBackground returns once a daemon answers, and its sessions are ready for a signal or have failed.
func (o *options) startInBackground(cmd *cobra.Command, program string) error {
	output, err := daemon.CreateOutput(o.base)
	if err != nil {
		return err
	}
	defer output.Close()
	server := exec.Command(program, "daemon", "start", "--foreground", "--config", o.config, "--base", o.base)
	server.Dir, server.Stdout, server.Stderr = o.base, output, output
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := server.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	for {
		select {
		case <-ended:
			return fmt.Errorf("the daemon has ended at once. See %s", output.Name())
		case <-time.After(10 * time.Millisecond):
		}
		if reply, err := daemon.Ask(o.base, daemon.Request{Verb: daemon.Ping}); !errors.Is(err, daemon.ErrNotRunning) {
			noticeEnded(cmd, reply)
			return err
		}
	}
}
