client: []
