// Peak runs a program and prints its peak resident memory in KiB. The kernel
// counts a parent's memory into that of its child, so the parent must be small.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	cmd := exec.Command(os.Args[1])
	cmd.Stdin = os.Stdin
	if out, err := cmd.Output(); err != nil {
		log.Fatalf("%v: %s", err, out)
	}
	fmt.Print(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
}
