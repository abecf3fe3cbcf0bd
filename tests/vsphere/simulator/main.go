// VMware's vCenter simulator: one cluster of three hosts, with four VMs.
//
//	simulator HOST:PORT PASSWORD CERTIFICATE_AND_KEY.pem
package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi/simulator"
)

func main() {
	model := simulator.VPX()
	model.Host, model.ClusterHost, model.Machine = 0, 3, 4
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	certificate, err := tls.LoadX509KeyPair(os.Args[3], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	model.Service.Listen = &url.URL{Host: os.Args[1], User: url.UserPassword("bursar", os.Args[2])}
	model.Service.NewServer()
	fmt.Println("ready")
	select {}
}
