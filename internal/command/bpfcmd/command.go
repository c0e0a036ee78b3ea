// Package bpfcmd is the bpf command.
package bpfcmd

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "bpf", Hidden: true}
}
