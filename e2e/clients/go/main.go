// An application that uses go-redis.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const name = "go-redis"

var (
	mode          = os.Getenv("MODE")
	address       = net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT"))
	username      = os.Getenv("USERNAME")
	password      = os.Getenv("PASSWORD")
	sentinelHost  = os.Getenv("SENTINEL_HOST")
	sentinelGroup = os.Getenv("SENTINEL_GROUP")
	caFile        = os.Getenv("CA_FILE")
)

func connect() redis.UniversalClient {
	// manual: begin
	switch mode {
	case "Service":
		return redis.NewClient(&redis.Options{Addr: address, Username: username, Password: password})
	case "Sentinel":
		options := &redis.FailoverOptions{
			SentinelAddrs: []string{sentinelHost + ":26379"},
			MasterName:    sentinelGroup,
			Username:      username,
			Password:      password,
		}
		if caFile != "" {
			options.TLSConfig = &tls.Config{RootCAs: readCertificates(caFile)}
		}
		return redis.NewFailoverClient(options)
	case "Cluster":
		return redis.NewClusterClient(&redis.ClusterOptions{
			Addrs:    []string{address},
			Username: username,
			Password: password,
		})
	}
	// manual: end
	log.Fatalf("%s has no mode %s", name, mode)
	return nil
}

func readCertificates(file string) *x509.CertPool {
	text, err := os.ReadFile(file)
	if err != nil {
		log.Fatal(err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		log.Fatalf("%s holds no certificate", file)
	}
	return pool
}

func runRound(ctx context.Context, client redis.UniversalClient) error {
	value := strconv.FormatInt(time.Now().UnixNano(), 10)
	for index := range 8 {
		key := fmt.Sprintf("%s:%d", name, index)
		if err := client.Set(ctx, key, value, 0).Err(); err != nil {
			return err
		}
		found, err := client.Get(ctx, key).Result()
		if err != nil {
			return err
		}
		if found != value {
			return fmt.Errorf("%s is %s, and not %s", key, found, value)
		}
	}
	return client.Publish(ctx, name, value).Err()
}

func main() {
	ctx, client := context.Background(), connect()
	messages := client.Subscribe(ctx, name).Channel()
	go func() {
		for range messages {
			fmt.Println("message")
		}
		fmt.Println("error the subscription has ended")
	}()
	for {
		if err := runRound(ctx, client); err != nil {
			fmt.Println("error", strings.Join(strings.Fields(err.Error()), " "))
		} else {
			fmt.Println("commands")
		}
		time.Sleep(200 * time.Millisecond)
	}
}
