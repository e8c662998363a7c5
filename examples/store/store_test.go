package store

import (
	"testing"

	"hansa/adapters"
	"hansa/adapters/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Subject{Store: New(adapters.URL{Scheme: "mem", Bucket: "test"})})
}
