# Prints the customers that the table now has.
pipeline:
  name: current_customers

nodes:
  - type: source
    name: customers
    config:
      type: database
      url: "${WAREHOUSE_DB:-sqlite:warehouse.db}"
      table: customers
      where_condition: where not deleted
      schema:
        - { name: id, type: int }
        - { name: name, type: string }
        - { name: town, type: string }
        - { name: credit_limit, type: decimal }

  - { type: sink, name: shown, input: customers, config: { type: console, options: { format: csv } } }
