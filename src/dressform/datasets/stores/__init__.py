"""Read and extend the product CSV exports of Shopify and WooCommerce."""
