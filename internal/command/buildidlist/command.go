// Package buildidlist is the buildid-list command.
package buildidlist

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "buildid-list", Hidden: true}
}
