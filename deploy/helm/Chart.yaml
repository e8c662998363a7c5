apiVersion: v2
name: hansa
description: Hansa's token service and broker, on PostgreSQL and behind an ingress that ends TLS
version: 0.1.0
