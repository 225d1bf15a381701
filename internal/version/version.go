// Package version tells which release a binary is.
package version

import "runtime/debug"

// stamp is set by the Makefile, through the linker.
var stamp string

// String returns the stamped version, or else the module version that
// `go install` recorded, or else "devel".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
